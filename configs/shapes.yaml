# The sizes in these models' own configs. With them, `--gpus` plans a run where the Hub or a gated model is out of reach.
meta-llama/Meta-Llama-3-8B-Instruct:
  {model_type: llama, vocab_size: 128256, hidden_size: 4096, intermediate_size: 14336, num_hidden_layers: 32,
   num_attention_heads: 32, num_key_value_heads: 8, head_dim: 128, max_position_embeddings: 8192}
Qwen/Qwen3-8B:
  {model_type: qwen3, vocab_size: 151936, hidden_size: 4096, intermediate_size: 12288, num_hidden_layers: 36,
   num_attention_heads: 32, num_key_value_heads: 8, head_dim: 128}
Qwen/Qwen3-14B:
  {model_type: qwen3, vocab_size: 151936, hidden_size: 5120, intermediate_size: 17408, num_hidden_layers: 40,
   num_attention_heads: 40, num_key_value_heads: 8, head_dim: 128}
google/gemma-2-9b-it:
  {model_type: gemma2, vocab_size: 256000, hidden_size: 3584, intermediate_size: 14336, num_hidden_layers: 42,
   num_attention_heads: 16, num_key_value_heads: 8, head_dim: 256}
deepseek-ai/DeepSeek-R1-Distill-Qwen-7B:
  {model_type: qwen2, vocab_size: 152064, hidden_size: 3584, intermediate_size: 18944, num_hidden_layers: 28,
   num_attention_heads: 28, num_key_value_heads: 4, head_dim: 128}
