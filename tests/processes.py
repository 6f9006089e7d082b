import psutil


def list_sandbox_processes(pid=None):
    """Return the children of process `pid`, except the resource trackers, which live as long as it does."""
    children = psutil.Process(pid).children()
    return {child for child in children if "resource_tracker" not in " ".join(child.cmdline())}
