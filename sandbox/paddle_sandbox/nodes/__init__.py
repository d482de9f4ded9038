"""Stand-ins for kubelets: they run each pod's command as a local process under bubblewrap."""
