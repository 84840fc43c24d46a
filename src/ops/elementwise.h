#pragma once

#include "ops/pass/pass.h"

namespace kogia {

// Those rows of x, [n, 1] on the host. It records no backward step.
Tensor gather(Pass& pass, Tensor x, IndexView rows);

// The same with a backward step, for rising rows.
Tensor keep_rows(Pass& pass, Tensor x, IndexView rows);

// factor · x, in place.
Tensor scale(Pass& pass, Tensor x, float factor);

// Puts y into the first rows and columns of x, so that it outlasts its scope. The rest is lost.
Tensor assign(Pass& pass, Tensor x, Tensor y);

// x + y, in x's place.
Tensor add(Pass& pass, Tensor x, Tensor y);
// Adds one row to all of x, in place. An empty bias is none.
Tensor add_bias(Pass& pass, Tensor x, Tensor bias);

// silu(min(gate, limit)) · clamp(up, ±limit), in gate's place. A limit of 0 is none.
Tensor swiglu(Pass& pass, Tensor gate, Tensor up, float limit);

// [a; b] for each row.
Tensor concat(Pass& pass, Tensor a, Tensor b);

// Each row of x, that many times over.
Tensor repeat_rows(Pass& pass, Tensor x, Size times);

// to += from, for backward steps.
void accumulate(Pass& pass, Tensor from, Tensor to);

}  // namespace kogia
