// The kinds of value that SYCL adds to those of shown.cl.
#include <array>
#include <sycl/sycl.hpp>

namespace physics {
enum class Phase : unsigned char { solid, liquid, gas = 100, plasma = 200 };

struct Particle {
    sycl::float3 position;
    Phase phase;
};

template <class Real> class Interval {
    Real low, high;

  public:
    Interval(Real from) : low(from), high(from + 1) {}
    Real middle() const { return (low + high) / 2; }
};

struct Charged : Particle { float charge; };
struct Counted { int number; static constexpr int kinds = 3; };
struct Packed { int low : 7, high : 5; };
}

int main()
{
    sycl::queue queue;
    float *out = sycl::malloc_shared<float>(64, queue);
    physics::Interval<double> captured(0.1);
    queue.parallel_for(sycl::range(8, 8), [=](sycl::id<2> at) {
        int item = at[0] * 8 + at[1];
        sycl::float4 quad(item, 0.1f, -1, 2);
        sycl::uchar4 pixel(item, 65, 0, 255);
        sycl::marray<int, 3> triple(item, 1, 2);
        sycl::range<3> size(item, 2, 3);
        physics::Phase phase = physics::Phase(item % 4 < 2 ? item % 4 : 100 * (item % 4 - 1));
        physics::Particle particle{{quad.x(), 1, 2}, phase};
        physics::Interval<float> interval(item);
        const physics::Particle &same = particle;
        physics::Charged charged{particle, -1};
        physics::Packed packed{item, 3};
        physics::Counted counted{item};
        std::array<int, 2> standard{item, 1};
        out[item] = quad.x() + pixel.x() + triple[0] + size[0] + same.position.x() + interval.middle();  // STORE
        out[item] += captured.middle() + charged.charge + packed.low + counted.number + standard[0];
    }).wait();
}
