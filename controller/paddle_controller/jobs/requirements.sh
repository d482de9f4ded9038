# Installs the job's requirements, or finds them in the cache, and puts them on PATH and PYTHONPATH.
install_requirements() {
  [ -n "$PADDLE_CLOUD_REQUIREMENTS" ] || return 0
  if ! _python=$(command -v python3 || command -v python) ||
    ! "$_python" -I -c 'import sys; sys.exit(sys.version_info < (3, 8))' 2>/dev/null; then
    # The controller reads this record.
    log "install failed: the image has no Python 3.8 or later on its PATH"
    return 1
  fi
  # With -I, no module in the workspace can stand in for one of Python's. The installer runs in the background,
  # because a trap cannot interrupt a command in the foreground.
  _run='import runpy, sys; sys.path.append(sys.argv.pop(1)); runpy.run_module("paddle_requirements", run_name="__main__")'
  _answer=/dev/shm/paddle-packages-$$
  "$_python" -I -c "$_run" /run/paddle-library/runtime.zip /run/paddle-library/package-index >"$_answer" &
  wait "$!" && read -r _packages <"$_answer" || return 1
  rm -f "$_answer"
  export PATH="$_packages/bin:$PATH" PYTHONPATH="$_packages/site:$PYTHONPATH"
}
