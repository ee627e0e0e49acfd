// The device code of stored/hipsycl_object_7.hcf or, with -DLIBRARY, of stored/hipsycl_object_8.hcf.
float twist(float);

#ifdef LIBRARY
float twist(float value) { return -value; }
#else
extern "C" {
unsigned long __acpp_sscp_get_local_id_x(), __acpp_sscp_get_local_size_x();
unsigned long __acpp_sscp_get_group_id_x();
__attribute__((address_space(3))) float *__acpp_sscp_get_dynamic_local_memory();

void scale(float *out, const float *in, float factor, int count) {
  int own = __acpp_sscp_get_local_id_x();
  int i = __acpp_sscp_get_group_id_x() * __acpp_sscp_get_local_size_x() + own;
  auto staged = __acpp_sscp_get_dynamic_local_memory();
  if (i < count) staged[own] = in[i], out[i] += twist(factor * staged[own]);
}
}
#endif
