// The int8 products of train_in_int8.py. They sum in 16 bits, which AVX2 does faster than in 32.
// Each block of 128 features is rotated, which spreads its outliers, and scaled to a length at
// which no sum can overflow.
#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

enum { BLOCK = 128, ROWS = 6, COLUMNS = 16, LARGEST = 90, LENGTH = 176 };

// A Hadamard transform after fixed signs, then rounding. Returns the scale.
static float rounded(const float *x, int offset, int8_t *out) {
    __m256 v[16], squares = {0}, most = {0};
    uint64_t bits = 0x9E3779B97F4A7C15;
    const __m256i lanes = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
    const __m256 sign = _mm256_set1_ps(-0.f);
#pragma GCC unroll 16
    for (int i = 0; i < 16; i++) {
        __m256 a = _mm256_loadu_ps(x + 8 * i);
        __m256i flips = _mm256_sllv_epi32(_mm256_set1_epi32(bits >> 3 * i), lanes);
        a = _mm256_xor_ps(a, _mm256_and_ps(sign, (__m256)flips));
        a = a * (__m256){1, -1, 1, -1, 1, -1, 1, -1} + _mm256_permute_ps(a, 0xB1);
        a = a * (__m256){1, 1, -1, -1, 1, 1, -1, -1} + _mm256_permute_ps(a, 0x4E);
        v[i] = a * (__m256){1, 1, 1, 1, -1, -1, -1, -1} + _mm256_permute2f128_ps(a, a, 1);
    }
#pragma GCC unroll 4
    for (int step = 1; step < 16; step *= 2)
#pragma GCC unroll 16
        for (int i = 0; i < 16; i++)
            if (!(i & step)) {
                __m256 a = v[i], b = v[i + step];
                v[i] = a + b, v[i + step] = a - b;
            }
    for (int i = 0; i < 16; i++)
        squares += v[i] * v[i], most = _mm256_max_ps(most, _mm256_andnot_ps(sign, v[i]));
    float halves[2] = {0}, scale = 1e-30f;  // each half has a sum of its own
    for (int i = 0; i < 8; i++) halves[i % 4 / 2] += squares[i], scale = most[i] > scale ? most[i] : scale;
    float length = sqrtf(halves[halves[1] > halves[0]]) / LENGTH;
    scale /= LARGEST;
    scale = length > scale ? length : scale;
    for (int i = 0; i < 16; i += 4) {  // packing reorders the features, of both factors alike
        __m256i q[4];
        for (int j = 0; j < 4; j++) q[j] = _mm256_cvtps_epi32(v[i + j] * (1 / scale));
        __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(q[0], q[1]), _mm256_packs_epi32(q[2], q[3]));
        _mm256_storeu_si256((__m256i *)(out + 8 * i), _mm256_add_epi8(bytes, _mm256_set1_epi8(offset)));
    }
    return scale;
}

// A block of COLUMNS outputs. `starts` takes back the offset that makes the rows unsigned.
typedef struct { int8_t w[BLOCK / 4][COLUMNS][4]; int16_t starts[COLUMNS][2]; float scales[COLUMNS]; } Weights;
typedef struct { int8_t x[ROWS][BLOCK]; float scales[8]; } Rows;

long weights_size(void) { return sizeof(Weights); }
long rows_size(void) { return sizeof(Rows); }

void pack(const float *weight, long outputs, long blocks, Weights *packed) {
    for (long n = 0; n < outputs; n++)
        for (long b = 0; b < blocks; b++) {
            Weights *p = packed + n / COLUMNS * blocks + b;
            int8_t q[BLOCK];
            p->scales[n % COLUMNS] = rounded(weight + (n * blocks + b) * BLOCK, 0, q) / BLOCK;
            for (int k = 0; k < BLOCK; k++) {
                p->w[k / 4][n % COLUMNS][k % 4] = q[k];
                p->starts[n % COLUMNS][k % 4 / 2] -= LARGEST * q[k];
            }
        }
}

static inline void tile(const Rows *x, const Weights *w, long blocks, __m256 sums[ROWS][2]) {
    for (long b = 0; b < blocks; b++, x++, w++) {
        __m256i acc[ROWS][2];
#pragma GCC unroll 12
        for (int i = 0; i < 2 * ROWS; i++) acc[i / 2][i % 2] = _mm256_loadu_si256((__m256i *)w->starts + i % 2);
#pragma GCC unroll 2
        for (int k = 0; k < BLOCK / 4; k++) {
            __m256i left = _mm256_loadu_si256((__m256i *)w->w[k]), right = _mm256_loadu_si256((__m256i *)w->w[k] + 1), a, t;
#pragma GCC unroll 6
            for (int r = 0; r < ROWS; r++)  // in assembly, or the compiler runs out of registers
                asm("vbroadcastss %6,%2; vpmaddubsw %4,%2,%3; vpaddw %3,%0,%0; vpmaddubsw %5,%2,%3; vpaddw %3,%1,%1"
                    : "+x"(acc[r][0]), "+x"(acc[r][1]), "=&x"(a), "=&x"(t)
                    : "x"(left), "x"(right), "m"(*(const int32_t *)(x->x[r] + 4 * k)));
        }
#pragma GCC unroll 12
        for (int i = 0; i < 2 * ROWS; i++) {
            __m256 sum = _mm256_cvtepi32_ps(_mm256_madd_epi16(acc[i / 2][i % 2], _mm256_set1_epi16(1)));
            ((volatile __m256 *)sums)[i] += sum * _mm256_loadu_ps(w->scales + i % 2 * 8) * x->scales[i / 2];
        }
    }
}

// out [rows, outputs] = x [rows, blocks * BLOCK] times the weights, plus `bias`, which is padded to whole COLUMNS.
void multiply(const float *x, long rows, long blocks, Rows *room, const Weights *w, const float *bias, long outputs, float *out) {
#pragma omp parallel for
    for (long m = 0; m < rows; m++)
        for (long b = 0; b < blocks; b++) {
            Rows *p = room + m / ROWS * blocks + b;
            p->scales[m % ROWS] = rounded(x + (m * blocks + b) * BLOCK, LARGEST, p->x[m % ROWS]);
        }
    long span = COLUMNS * (blocks > 48 ? 2 : 96 / blocks);  // whose weights stay in the cache
#pragma omp parallel for
    for (long first = 0; first < outputs; first += span)
        for (long m = 0; m < rows; m += ROWS)
            for (long n = first; n < first + span && n < outputs; n += COLUMNS) {
                __m256 sums[ROWS][2];
                for (int i = 0; i < 2 * ROWS; i++) sums[i / 2][i % 2] = _mm256_loadu_ps(bias + n + i % 2 * 8);
                tile(room + m / ROWS * blocks, w + n / COLUMNS * blocks, blocks, sums);
                for (int r = 0; r < ROWS && m + r < rows; r++) {
                    float *to = out + (m + r) * outputs + n;
                    if (n + COLUMNS <= outputs) _mm256_storeu_ps(to, sums[r][0]), _mm256_storeu_ps(to + 8, sums[r][1]);
                    else memcpy(to, sums[r], (outputs - n) * sizeof(float));
                }
            }
}
