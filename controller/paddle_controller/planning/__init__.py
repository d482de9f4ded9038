"""Which jobs run, and with how many trainers. The kube-scheduler decides where."""
