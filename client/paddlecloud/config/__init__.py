"""The files that say which proxy to use and as whom: kubeconfigs, `~/.paddle/config` and its tokens."""
