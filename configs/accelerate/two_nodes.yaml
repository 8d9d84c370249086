# Two machines with eight GPUs each and a shared disk. On each, with its own rank:
#   accelerate launch --config_file configs/accelerate/two_nodes.yaml --machine_rank 0 --main_process_ip HOST \
#     -m foresight train Qwen3-14B WordTaboo --deepspeed zero3
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 16
machine_rank: 0
main_process_port: 29500
rdzv_backend: static
mixed_precision: "no"  # Foresight loads the model in the precision that it trains in
use_cpu: false
