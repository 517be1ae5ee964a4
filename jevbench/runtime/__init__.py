"""The router that runs inside an agent, and the file that carries it there."""
