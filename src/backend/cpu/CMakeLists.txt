kogia_layer(cpu
  SOURCES cpu_backend.cc distribution.cc elementwise.cc embed.cc engram.cc likeliest.cc loss.cc
          mhc.cc newton_schulz.cc norm.cc probes.cc rope.cc sample.cc sinkhorn.cc store.cc updater.cc
          attention/attention.cc
          attention/backward.cc attention/compress.cc attention/indexer.cc attention/indexer_loss.cc
          attention/int16_tiles.cc attention/tiles.cc attention/weights.cc matmul/frozen_backward.cc
          matmul/gemm.cc matmul/matmul.cc matmul/prefetch_tuner.cc matmul/stored_matmul.cc
          moe/moe.cc moe/route.cc
  USES backend kernels)
# Otherwise g++ keeps a comparison as a branch, and the update loops stay scalar.
set_source_files_properties(updater.cc PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
