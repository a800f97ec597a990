"""The running daemon. `wiring` shows the whole data flow."""
