// The kernels of kernels.cu that OpenCL can express, with the shape's number in each name.

#define READ(...)                                                   \
    (kind == 0   ? as_uint4(read_imagef(__VA_ARGS__))               \
     : kind == 1 ? read_imageui(__VA_ARGS__) : as_uint4(read_imagei(__VA_ARGS__)))

#define KERNELS(shape, image, point, place)                                                      \
    kernel void sample##shape(read_only image texture, sampler_t sampler, int kind,              \
                              global const float4* at, global uint4* out) {                      \
        float4 p = at[get_global_id(0)];                                                         \
        out[get_global_id(0)] = READ(texture, sampler, point);                                   \
    }                                                                                            \
    kernel void twice##shape(read_only image from, write_only image to) {                        \
        int x = get_local_id(0), y = get_group_id(0), z = get_group_id(1);                       \
        write_imageui(to, place, 2 * read_imageui(from, place));                                 \
    }

KERNELS(0, image1d_t, p.x, x)
KERNELS(1, image2d_t, p.xy, (int2)(x, y))
KERNELS(3, image1d_array_t, p.xy, (int2)(x, z))
KERNELS(4, image2d_array_t, p, (int4)(x, y, z, 0))
#ifdef cl_khr_3d_image_writes
#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
KERNELS(2, image3d_t, p, (int4)(x, y, z, 0))
#else
kernel void sample2(read_only image3d_t texture, sampler_t sampler, int kind,
                    global const float4* at, global uint4* out) {
    out[get_global_id(0)] = READ(texture, sampler, at[get_global_id(0)]);
}
#endif

kernel void fetch(read_only image1d_buffer_t texture, int kind, global const float4* at,
                  global uint4* out) {
    out[get_global_id(0)] = READ(texture, (int)at[get_global_id(0)].x);
}

kernel void add_one(read_only image2d_t from, sampler_t sampler, write_only image2d_t to) {
    int x = get_local_id(0), y = get_group_id(0);
    write_imagef(to, (int2)(x, y), read_imagef(from, sampler, (float2)(x + 0.5f, y + 0.5f)) + 1);
}
