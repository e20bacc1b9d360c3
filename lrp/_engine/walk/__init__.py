"""The parts of `propagate`: the forward pass, the start at the output, and the two walks back to the inputs."""
