// clang-format off
#include "kernels/generic/rows.h"
#include "kernels/generic/unpackers.h"
#include "kernels/generic/float_tiles.h"
#include "kernels/generic/int8_tiles.h"
#include "kernels/generic/multiply.h"
#include "kernels/generic/product.h"
#include "kernels/generic/attention.h"
#include "kernels/generic/gradients.h"
// clang-format on

constexpr Kernels table = {
    .name = name,
    .plan_packing = plan_packing,
    .pack = pack,
    .multiply = multiply,
    .decode = decode,
    .decode_rows = decode_rows,
    .encode_f16 = encode_f16_row,
    .transpose = transpose,
    .product = product,
    .gemm = gemm,
    .softmax_step = softmax_step,
    .relu_sum = relu_sum,
    .dot = dot,
    .scale = scale,
    .combine = combine,
    .add_scaled = add_scaled,
    .swiglu = swiglu,
    .pool = pool,
    .log_sum_exp = log_sum_exp,
    .stream_sum = stream_sum,
    .exp_shifted = exp_shifted,
    .norm_backward = norm_backward,
    .swiglu_backward = swiglu_backward,
    .pool_backward = pool_backward,
    .softmax_weights = softmax_weights,
    .softmax_backward = softmax_backward,
    .relu_sum_backward = relu_sum_backward,
};
