kernel void spread(float3 by, local float* a, local float* b, global float* out) {
    a[0] = by.x + by.y;
    b[0] = by.z;
    out[0] = a[0] * b[0];
}
