"""The debugger: sessions, breakpoints and expressions."""
