"""Decides which jobs run, and with how many trainers. It does no I/O, and kube-scheduler binds the pods.

An *extra* is a trainer above its job's minimum. Extras use idle resources, and are preempted before any
whole job is. Start reading at `cycle.plan`.
"""
