#pragma once

#include "comm/ranks.h"

namespace kogia {

// Unless it is told where to put them, Open MPI binds one or two ranks to a core each, and more to
// a socket or a memory node, which suits programs without threads. This gives such a process its
// whole machine, and leaves any other where it is. Several ranks call it after MPI has started.
void undo_default_binding(Size ranks);

// Ranks that may use the same cores of one machine divide them, so each one's default threads take
// its share. All ranks call it together.
void divide_cores(Ranks& ranks);

}  // namespace kogia
