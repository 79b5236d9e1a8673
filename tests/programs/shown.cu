// A value of each kind that a probe can record, different in each lane. Usage: shown [BLOCKS THREADS]
// Without a grid it faults, for a core.
#include <cuda/std/array>
#include <cuda/std/complex>
#include <cuda_fp16.h>
#include <cstdlib>

enum State { IDLE, BUSY, DONE = 5, FAILED = -1 };
enum Sides { NORTH = 1, EAST = 2, UP = 8 };
struct Body { float3 position; float mass; int id; };
struct Cell { Body body; unsigned char tag; State state; bool is_new; struct { short low, high; } span; };
union Bits { float real; unsigned whole; };
struct Named { char name[4]; };
struct Anonymous { int first; union { int second; float third; }; };

namespace physics {
enum class Phase : unsigned char { solid, liquid, gas = 100, plasma = 200 };
struct Particle { double2 position; Phase phase; const float* origin; };

template <class Real> class Interval {
    Real low, high;

  public:
    __host__ __device__ Interval(Real from) : low(from), high(from + 1) {}
    __device__ Real middle() const { return (low + high) / 2; }
};

struct Charged : Particle { float charge; };
struct Counted { int number; static constexpr int kinds = 3; };
struct Packed { int low : 7, high : 5; };
enum Spin { DOWN = -1, LEVEL };
struct Field { enum Kind { ELECTRIC, MAGNETIC } kind; };
__constant__ float gravity = 9.5f;
__device__ int collisions = 4;
}

enum class Mode { fast, exact };
namespace { __device__ int hidden = 6; }

__constant__ Body sun = {{1, 2, 3}, 2e30f, -1};

__device__ __noinline__ float weighed(Body copy, const Cell& cell, float2 scale, bool is_odd, char letter) {
    return copy.mass * scale.x + cell.tag + is_odd + letter;  // CALLED
}

__global__ void shown(float* out, physics::Interval<double> given) {
    __shared__ int2 corner;
    int item = blockIdx.x * blockDim.x + threadIdx.x;
    corner = make_int2(blockIdx.x, -7);
    float4 quad = make_float4(item, 0.1f * item, -0.0f, 0.0f / (item % 2));
    uchar4 pixel = make_uchar4(item, 65, 0, 255 - item);
    int runs[16], square[2][2] = {{item, 1}, {2, -item}}, many[17] = {item};
    for (int index = 0; index < 16; index++) runs[index] = index < item % 17;
    char letter = item;
    unsigned char byte = item;
    bool is_odd = item % 2, flags[2] = {is_odd, !is_odd};
    State state = State(item % 8 - 1);
    Sides sides = Sides(item % 16);
    Body body = {{quad.x, quad.y, quad.z}, 2.5f, item}, bodies[2] = {body, body}, *own = &body;
    Cell cell = {body, byte, state, is_odd, {short(item), short(-item)}};
    Bits bits = {float(item)};
    const float* nowhere = (const float*)(16L * item);
    physics::Phase phase = physics::Phase(item % 4 < 2 ? item % 4 : 100 * (item % 4 - 1));
    physics::Particle particle = {{item / 3.0, 1}, phase, nowhere};
    const physics::Particle& same = particle;
    Named named = {{'a', 'b', 0, letter}};
    Anonymous anonymous = {item, {2}};
    physics::Charged charged = {particle, float(item)};
    physics::Packed packed = {item, 3};
    physics::Counted counted = {item};
    cuda::std::array<int, 2> standard = {item, 1};
    cuda::std::complex<float> wave(item, 1);
    __half small = item;
    physics::Spin spin = physics::Spin(-(item % 2));
    physics::Field field = {physics::Field::Kind(item % 2)};
    Mode mode = Mode(item % 2);
    enum class Own { first, second } local = Own(item % 2);
    out[item] = quad.x + pixel.x + runs[0] + square[0][0] + many[0] + letter + byte + flags[1] + corner.x;  // STORE
    out[item] += sides + bodies[1].id + own->id + bits.real + (long)nowhere + same.position.x + given.middle() + sun.id;
    out[item] += named.name[0] + anonymous.first + charged.charge + packed.low + counted.number + standard[0];
    out[item] += wave.real() + float(small) + weighed(body, cell, make_float2(item, 2), is_odd, letter) + state + int(phase);
    out[item] += spin + field.kind + int(mode) + int(local) + physics::gravity + physics::collisions + hidden;
}

int main(int argc, char** argv) {
    int blocks = argc > 2 ? atoi(argv[1]) : 1, threads = argc > 2 ? atoi(argv[2]) : 8;
    float* out = nullptr;
    if (argc > 2) cudaMalloc(&out, blocks * threads * sizeof(float));
    shown<<<blocks, threads>>>(out, 0.1);
    return cudaDeviceSynchronize() != cudaSuccess;
}
