"""Where records come from: files, pipes, brokers and sockets."""
