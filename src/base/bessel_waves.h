// The Bessel functions J and Y of order 0 and 1, for the host and the device. CUDA's own have only
// eleven digits where they oscillate, and glibc's are slow. Each table has a row for each order,
// with the polynomial that interpolates at Chebyshev's points (mpmath.chebyfit).
#pragma once

#include "normal_distribution.h"

#define BESSEL_WAVES_FROM 8

// For x from 0 to BESSEL_WAVES_FROM.
HOST_DEVICE double bessel_j_near_zero(int order, double x) {
    const double series[2][15] = {
        {-0.02981782297313082, 0.05888973695112636, -0.07915440204760084, 0.05390162680792268,
         -0.021452268647181826, 0.005593892214464651, -0.001031740696722763, 0.00014196824011033482,
         -1.5153271721672664e-05, 1.2924617003249573e-06, -9.017421356480444e-08,
         5.244478862217072e-09, -2.5826514583740633e-10, 1.0958916282500283e-11,
         -4.012234977400193e-13},
        {-0.01744199462362472, 0.019975077760684034, -0.01524018240324446, 0.007127842863059126,
         -0.0021721002278335326, 0.0004612934086821988, -7.201795892407685e-05,
         8.610474718070635e-06, -8.137690502691407e-07, 6.233940630265499e-08,
         -3.950262891139122e-09, 2.105476503963222e-10, -9.57262662290363e-12,
         3.771457868951491e-13, -1.2897396873666891e-14}};
    double rest = x * x * horner(x * x / 32 - 1, series[order], 15);
    return order ? x * (0.5 + rest) : 1 + rest;
}

// The same, with its singular terms apart (DLMF 10.8.1).
HOST_DEVICE double bessel_y_near_zero(int order, double x) {
    const double series[2][16] = {
        {-0.38225065445942497, -0.8284358903604587, 1.6470964788745432, 0.14412632369302453,
         -1.077547733821527, 0.6721770783431702, -0.21895747096229637, 0.046367047681363883,
         -0.007025741054992014, 0.000806158605989114, -7.279542368640505e-05, 5.321318774428052e-06,
         -3.218450385303195e-07, 1.6390898995460987e-08, -7.165821502826742e-10,
         2.6920542955933077e-11},
        {0.07075985882118005, -0.24337743079193114, 0.02336757172099348, 0.23507209206669755,
         -0.19639839859930203, 0.07854786922242538, -0.01962875683311711, 0.0034224907399185273,
         -0.00044381734344201836, 4.4674330127252e-05, -3.6010000225850992e-06,
         2.3804930317310604e-07, -1.3153147370992129e-08, 6.169694909376002e-10,
         -2.4995314348224963e-11, 8.758166378734063e-13}};
    double regular = horner(x * x / 32 - 1, series[order], 16);
    double logarithmic = 2 / SPECIAL_PI * log(x) * bessel_j_near_zero(order, x);
    return order ? x * regular + logarithmic - 2 / SPECIAL_PI / x : regular + logarithmic;
}

// J + iY is sqrt(2 / (pi x)) (P + iQ) exp(i (x - (2 order + 1) pi / 4)) (DLMF 10.17.5).
HOST_DEVICE double bessel_wave(int order, bool second_kind, double x) {
    const double p_series[2][12] = {
        {0.9994572757882519, -0.000536367319212998, 6.13741608125692e-06, -2.052744819908975e-07,
         1.2803747958820875e-08, -1.212113319927827e-09, 1.5506348898107537e-10,
         -2.490341621088381e-11, 4.674986189266031e-12, -1.0238327024264009e-12,
         3.4522133160706755e-13, -9.956789357075715e-14},
        {1.0009070262780821, 0.0008988049416705508, -7.959694699656698e-06, 2.4536766267949663e-07,
         -1.4708498675907175e-08, 1.360300632416571e-09, -1.7137215568191013e-10,
         2.722599260495964e-11, -5.072230977922283e-12, 1.104039648785332e-12,
         -3.6942891113569033e-13, 1.0611465423215105e-13}};
    const double q_series[2][12] = {
        {-0.12444091103610802, 0.0005466519279474679, -1.1817110670086365e-05,
         5.684971918787548e-07, -4.5349625953814164e-08, 5.146189381541954e-09,
         -7.580593880943547e-10, 1.3641381507528205e-10, -2.7923981952762326e-11,
         6.607770877051606e-12, -2.4959955008932025e-12, 7.660588700004678e-13},
        {0.3742149922195917, -0.0007697167057643086, 1.4569614819268144e-05, -6.633568600166279e-07,
         5.1360951418540506e-08, -5.7208462898679e-09, 8.320596653849234e-10,
         -1.4835480609458966e-10, 3.017315972619892e-11, -7.101699032519032e-12,
         2.6631204358691402e-12, -8.143505271269731e-13}};
    double inverse = 1 / x;
    double p = horner(128 * inverse * inverse - 1, p_series[order], 12);
    double q = horner(128 * inverse * inverse - 1, q_series[order], 12) * inverse;
    double sine = 0;
    double cosine = 0;
    sincos(x, &sine, &cosine);
    double real = (p + q) * cosine + (p - q) * sine;
    double imaginary = (p + q) * sine - (p - q) * cosine;
    double wave = order == second_kind ? (order ? -real : real) : imaginary;
    return isinf(x) ? 0 : wave * sqrt(inverse * (1 / SPECIAL_PI));
}

HOST_DEVICE double bessel_j(int order, double x) {
    double size = fabs(x);
    double j = size > BESSEL_WAVES_FROM ? bessel_wave(order, false, size)
                                        : bessel_j_near_zero(order, size);
    return order ? copysign(1.0, x) * j : j;
}

HOST_DEVICE double bessel_y(int order, double x) {
    if (x == 0)
        return -SPECIAL_INFINITY;
    return x > BESSEL_WAVES_FROM ? bessel_wave(order, true, x) : bessel_y_near_zero(order, x);
}
