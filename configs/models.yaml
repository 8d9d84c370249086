# Short names for MODEL. `tiny` is built in; any other Hub id or folder works as it is.
Meta-Llama-3-8B-Instruct: meta-llama/Meta-Llama-3-8B-Instruct
Qwen3-8B: Qwen/Qwen3-8B
Qwen3-14B: Qwen/Qwen3-14B
gemma-2-9b-it: google/gemma-2-9b-it
DeepSeek-R1-Distill-Qwen-7B: deepseek-ai/DeepSeek-R1-Distill-Qwen-7B
SmolLM2-135M-Instruct: HuggingFaceTB/SmolLM2-135M-Instruct
