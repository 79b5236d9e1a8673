// Variables that nvcc's debug information misplaces, or that have no value yet. It is only compiled.
#define MIN(a, b) ((a) < (b) ? (a) : (b))

struct Pair { int count; float share; };
struct Empty {};
__device__ int total = 3;

__device__ void fill(int* cell) { *cell = 4; }

__device__ __forceinline__ int halved(int whole) {
    int half = whole / 2;  // INLINED
    Pair rest = {whole - half, 0};
    return half + rest.count;
}

__global__ void choices(int* out, int n, float x, double y, int* other) {
    int low = n * 3, high = n * 5, m = n * 7;
    out[0] = MIN(low, high);
    out[1] = low + high + m;  // CHOSEN
    out[2] = (n & 1 ? x : out[0]) + (n & 2 ? y : out[1]) + *(n & 4 ? other : out + 1);
    out[3] = x + y + *other;  // WIDE
    if (out[4] > m) m = out[4];
    out[5] = m;  // RAISED
    m = out[6] ? m : out[7];
    out[8] = m;  // KEPT
    if (out[9]) {
        m = m * 9;
        out[10] = m;
    } else {
        out[11] = m;  // OTHERWISE
    }
    out[12] = m;
}

__global__ void rounds(int* out, int n) {
    int left = n % 3, sum = 0;
    while (left-- > 0) {
        int fresh[2];
        out[0] = left;  // ROUND
        fresh[n & 1] = sum;
        sum += fresh[0];  // FILLED
    }
    int before = sum * 2;
    out[1] = sum + before;  // AFTER
}

__global__ void declarations(int* out, Pair given) {
    int outer = out[0] * 3;  // FIRST
    __shared__ int tile[4];
    static int calls = 1;
    Empty empty;
    int taken, *pointer = &taken;
    Pair pair;
    out[1] = calls;  // DECLARED
    fill(pointer);
    pair.count = taken; Pair both = pair; out[2] = both.count;
    tile[0] = halved(outer);  // SET
    {
        out[3] = outer + total;  // SHADOWED
        Pair outer = {1, 2};
        int total[2] = {3, 4};
        out[4] = outer.count + total[1];  // INNER
    }
    out[5] = outer + tile[0] + given.count;
}

template <int SCALE>
__global__ void unread(int* out, int n) {
    int spent = n * 3, same = n * 5, half = n * 7, renewed = n * 9;
    out[0] = spent + same + half + renewed;  // USED
    spent = n * 11;
    renewed = n * 13;
    same *= SCALE;
    half = halved(half);
    if (SCALE > 1) same = 0;
    for (renewed = 0; renewed < n; renewed++) {
        out[renewed] = same + half;  // UNREAD
    }
}

template __global__ void unread<1>(int*, int);

__device__ __noinline__ int tripled(int n) { return n * 3; }

__global__ void calling(double* out, int n) {
    double wide = n;
    int narrow = n * 5;
    wide = wide * 0.5 + n;
    narrow = narrow * 7 + n;
    int given = tripled(n);  // CALL
    out[0] = wide + narrow + given;
}

__global__ void unread_on_some_ways(int* out, int n) {
    int rare = n * 3, walked = n * 5, latest = n * 7, other = n * 9, twin = n * 11;
    out[0] = rare + walked + latest + other + twin;
    if (n > 1) rare = n * 13;
    out[1] = walked++;
    for (int twin = 0; twin < n; twin++) out[twin] = 0;
    if (n > 2) {
        other = n * 15;
    } else {
        for (int i = 0; i < n; i++) {
            out[i] = 1;  // PERHAPS
            latest = out[i] * 17;
        }
    }
}

__global__ void repeating(int* out, int n) {
    if (n > 0) {
        int lasting[2];
        do {
            int own[2];
            out[0] = n;  // REPEAT
            own[n & 1] = out[n];
            out[1] = own[0] + (n < 9 ? lasting[0] : 0);  // REPEATED
            lasting[n & 1] = own[1];
        } while (--n > 0);
        for (;;) {
            int own[2];
            out[2] = n;  // ENDLESS
            own[n & 1] = out[n];
            if (own[0] > n++) break;
        }
    }
}
