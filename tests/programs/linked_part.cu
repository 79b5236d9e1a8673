#include <cassert>

#include "linked.cuh"

__device__ int scale = 3;

__device__ int scaled(int value) {
    int pair[2] = {value, squared(3)};
    int sum = 0;
    for (int turn = 0; turn < 2; turn++) sum += pair[turn] * (turn ? 1 : scale);
    assert(sum > 0);
    return sum;  // SCALED
}
