kogia_layer(ops
  SOURCES attend.cc compress.cc elementwise.cc experts.cc gemm.cc hyper.cc matmul.cc pass.cc rotate.cc
          route.cc select.cc
  USES cache io kernels)
