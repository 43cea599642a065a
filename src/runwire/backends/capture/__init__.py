"""Recording a backend's raw responses, for a bug report."""
