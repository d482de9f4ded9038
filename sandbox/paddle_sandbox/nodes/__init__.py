"""Simulated kubelets, which run each pod's command as a local process under bubblewrap."""
