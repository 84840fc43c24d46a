kogia_layer(ops
  SOURCES attend.cc attend_backward.cc attend_observed.cc attention_tiles.cc compress.cc
          elementwise.cc embed.cc expert_exchange.cc expert_parallel_group.cc expert_slots.cc
          expert_waves.cc experts.cc gemm.cc gpu_attention.cc gpu_experts.cc gpu_products.cc
          gpu_rows.cc hyper.cc indexer_loss.cc loss.cc matmul.cc norm.cc pass.cc products.cc
          profile.cc rotate.cc route.cc select.cc sinkhorn.cc stored_rows.cc
  USES cache comm gpu io kernels)
