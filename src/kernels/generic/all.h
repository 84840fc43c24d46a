// clang-format off
#include "kernels/generic/rows.h"
#include "kernels/generic/interleave.h"
#include "kernels/generic/forms.h"
#include "kernels/generic/unpackers.h"
#include "kernels/generic/k_unpackers.h"
#include "kernels/generic/codebook_unpackers.h"
#include "kernels/generic/tiles.h"
#include "kernels/generic/catalogue.h"
#include "kernels/generic/panels.h"
#include "kernels/generic/multiply.h"
#include "kernels/generic/scores.h"
#include "kernels/generic/product.h"
#include "kernels/generic/attention.h"
#include "kernels/generic/gradients.h"
#include "kernels/generic/probes.h"
// clang-format on

constexpr Kernels table = {
    .name = name,
    .panel_rows = panel_rows,
    .repacked_bytes = repacked_bytes,
    .repack = repack,
    .plan_packing = plan_packing,
    .pack = pack,
    .multiply = multiply,
    .pack_queries = pack_queries,
    .score_keys = score_keys,
    .decode_rows = decode_rows,
    .decode_int8 = decode_int8,
    .decode_f16 = decode_f16_row,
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
    .spin_arithmetic = spin_arithmetic,
    .exp_shifted = exp_shifted,
    .norm_backward = norm_backward,
    .swiglu_backward = swiglu_backward,
    .pool_backward = pool_backward,
    .softmax_weights = softmax_weights,
    .softmax_backward = softmax_backward,
    .relu_sum_backward = relu_sum_backward,
};
