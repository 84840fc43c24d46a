kogia_layer(ops
  SOURCES elementwise.cc embed.cc engram.cc loss.cc mhc.cc norm.cc rope.cc sample.cc store.cc
          attention/attention.cc attention/block_attention.cc attention/compress.cc
          attention/indexer.cc matmul/matmul.cc moe/moe.cc moe/route.cc parallel/expert_exchange.cc
          parallel/expert_parallel_group.cc pass/carry.cc pass/pass.cc pass/tape.cc
  USES backend comm)
