"""How a request reaches a backend and its records come back, whatever the dialect."""
