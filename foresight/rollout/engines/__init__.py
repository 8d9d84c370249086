"""Where replies are sampled: in this process, in vLLM, or on Ray workers."""
