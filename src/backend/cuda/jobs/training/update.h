#pragma once

// The optimizer, with a block for each piece of each weight.

#include "backend/cuda/jobs/activations.h"
#include "backend/update_factors.h"

namespace kogia::cuda {

// As UpdatedWeight.
struct UpdateSlot {
  float* values;
  float* gradients;
  float* moments;
  std::byte* narrow;  // its copy in BF16, or null
  Size count;
  int first_piece;
  float rate_factor;
  OptimizerKind method;
  ModelPart part;
  bool decays;
  char spare[5] = {};
};

struct UpdateJob {
  const UpdateSlot* slots = nullptr;
  const int* piece_slots = nullptr;
  // Of each piece's gradients, and later of Muon's direction, which takes their place.
  float* piece_squares = nullptr;
  double* squares = nullptr;  // [model_parts], in pinned memory
  int* counter = nullptr;
  double most_norm = 0;
  UpdateFactors factors[model_parts] = {};
  bool moves[model_parts] = {};
  char spare[6] = {};
};

// For some matrices of one shape. One kernel moves their directions to x, at a norm of 1, and after
// Newton-Schulz another moves the weights along x.
struct MuonJob {
  UpdateJob update;
  const int* members;  // their slots
  Activations x;       // a row for each
  int pieces;          // of each
  float gain;
};

#define KOGIA_UPDATE_KERNELS(X)                                   \
  X(gradient_squares, UpdateJob, full_block, 4, gradient_squares) \
  X(update, UpdateJob, full_block, 2, update)                     \
  X(start_muon, MuonJob, full_block, 4, start_muon)               \
  X(finish_muon, MuonJob, full_block, 4, finish_muon)

}  // namespace kogia::cuda
