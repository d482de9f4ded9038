"""Turns jobs into pods.

`reconciler` takes an `ObservedJob` from `job_informer` and a decision from `scheduler_loop`, asks
`state_machine` for the next `Step`, and carries that step out with the manifests from `pod_builder`.
"""
