/* exp, log and tanh without branches or calls, so that loops over them vectorise. Each is good to a few units in
 * the last place and passes NaN on. Results too small to be normal numbers become 0. */
#ifndef HYST_FUNCTIONS_H
#define HYST_FUNCTIONS_H

#define HYST_PUN(name, from, to) \
  HYST_INLINE to name(from x) {  \
    to y;                        \
    memcpy(&y, &x, sizeof y);    \
    return y;                    \
  }
HYST_PUN(hyst_bits, double, uint64_t)
HYST_PUN(hyst_real, uint64_t, double)
HYST_PUN(hyst_bitsf, float, uint32_t)
HYST_PUN(hyst_realf, uint32_t, float)

/* (exp(r) − 1)/r by Taylor's series, for |r| <= ln(2)/2. */
HYST_INLINE double hyst_exp_series(double r) {
  const double r2 = r * r, r4 = r2 * r2;
  const double low = (1 + r * (1.0 / 2)) + r2 * (1.0 / 6 + r * (1.0 / 24));
  const double middle = (1.0 / 120 + r * (1.0 / 720)) + r2 * (1.0 / 5040 + r * (1.0 / 40320));
  const double high = (1.0 / 362880 + r * (1.0 / 3628800)) + r2 * (1.0 / 39916800 + r * (1.0 / 479001600));
  return low + r4 * (middle + r4 * (high + r4 * (1.0 / 6227020800)));
}

/* exp(x) = 2^n·exp(r). Adding 1.5·2^52 rounds x/ln(2) to the integer n, and leaves n in the lowest bits. */
HYST_INLINE double hyst_exp(double x) {
  const double shifted = x * 1.4426950408889634 + 6755399441055744.0, n = shifted - 6755399441055744.0;
  const double r = (x - n * 0.693145751953125) - n * 1.4286068203094173e-06;
  const double y = (2 + 2 * r * hyst_exp_series(r)) * hyst_real((hyst_bits(shifted) + 1022) << 52);
  return x < -708 ? 0 : x > 709.79 ? INFINITY : y;
}

HYST_INLINE float hyst_expf(float x) {
  const float shifted = x * 1.44269504f + 12582912.0f, n = shifted - 12582912.0f;
  const float r = (x - n * 0.693145752f) - n * 1.42860682e-06f, r2 = r * r;
  const float tail = (1.0f / 12 + r * (1.0f / 60)) + r2 * (1.0f / 360 + r * (1.0f / 2520));
  const float twice = 2 + (2 * r + r2 * ((1 + r * (1.0f / 3)) + r2 * tail));
  const float y = twice * hyst_realf((hyst_bitsf(shifted) + 126) << 23);
  return x < -86.9f ? 0 : x > 88.73f ? INFINITY : y;
}

/* x = 2^n·m with m within a factor of sqrt(2) of 1, and log(m) = 2·atanh((m − 1)/(m + 1)). */
HYST_INLINE double hyst_log(double x) {
  const uint64_t half_root = 0x3fe6a09e667f3bcd, one = 0x3ff0000000000000, fraction = 0x000fffffffffffff;
  const int tiny = x < 1e-300;
  const uint64_t bits = hyst_bits(tiny ? x * 18446744073709551616.0 : x) + (one - half_root);
  const double n = hyst_real(bits >> 52 | 0x4330000000000000) - (4503599627370496.0 + 1023) - (tiny ? 64 : 0);
  const double m = hyst_real((bits & fraction) + half_root), t = (m - 1) / (m + 1), w = t * t, w2 = w * w;
  const double low = (2.0 / 3 + w * (2.0 / 5)) + w2 * (2.0 / 7 + w * (2.0 / 9));
  const double high = (2.0 / 11 + w * (2.0 / 13)) + w2 * (2.0 / 15 + w * (2.0 / 17) + w2 * (2.0 / 19));
  const double y = n * 0.6931471805599453 + t * (2 + w * (low + w2 * w2 * high));
  return x > 0 ? (x < INFINITY ? y : x) : x == 0 ? -INFINITY : NAN;
}

HYST_INLINE float hyst_logf(float x) {
  const uint32_t half_root = 0x3f3504f3, one = 0x3f800000, fraction = 0x007fffff;
  const int tiny = x < 1e-36f;
  const uint32_t bits = hyst_bitsf(tiny ? x * 4294967296.0f : x) + (one - half_root);
  const float n = (float)((int32_t)(bits >> 23) - (tiny ? 127 + 32 : 127));
  const float m = hyst_realf((bits & fraction) + half_root), t = (m - 1) / (m + 1), w = t * t;
  const float y = n * 0.693147181f + t * (2 + w * ((2.0f / 3 + w * (2.0f / 5)) + w * w * (2.0f / 7 + w * (2.0f / 9))));
  return x > 0 ? (x < INFINITY ? y : x) : x == 0 ? -INFINITY : NAN;
}

HYST_INLINE double hyst_tanh(double x) {
  const double r = -2 * fabs(x), near = r * hyst_exp_series(r), far = hyst_exp(r) - 1;
  const double less_one = r > -0.34 ? near : far;
  return copysign(less_one / (2 + less_one), x);
}

/* A minimax rational function on |x| <= 8, with a relative error of 7e-9 before rounding. */
HYST_INLINE float hyst_tanhf(float x) {
  const float below = x > 8 ? 8 : x, t = below < -8 ? -8 : below, w = t * t, w2 = w * w;
  const float p = (1 + w * 0.134467896f) + w2 * (0.0035743064f + w * 2.19390041e-05f + w2 * 1.52922772e-08f);
  const float q = (1 + w * 0.467801189f) + w2 * (0.0261747778f + w * 0.000341570704f + w2 * 8.54762321e-07f);
  return t * p / q;
}

#endif
