#pragma once

#include "kernels/tensor/heavy/cpu/slices.h"

namespace ropewalk::heavy {

// See Kernels::Fft. Both precisions are transformed in f64.
Status Fft(const Runs& runs, bool inverse, const Slices& slices, Call& call);

}  // namespace ropewalk::heavy
