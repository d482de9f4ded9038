"""Runs JupyterLab or TensorBoard in a job's pod, for `paddlectl notebook` and `paddlectl tensorboard`.

Both listen on the pod's loopback, which a forwarded port reaches and no other pod does.
"""
