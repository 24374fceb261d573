#include "bindings/info_nce.h"

namespace gclfast {
namespace {

using py::handle;
using py::tuple;

void prepare_info_nce(handle context, tuple state, tuple settings) {
  Call call("prepare_info_nce", context);
  call.with_real_type(state[0], [&](auto real) {
    call.launch(InfoNceState<decltype(real)>(call, state).preparation(settings));
  });
}

void finish_info_nce(handle context, tuple state, bool each, handle value) {
  Call call("finish_info_nce", context);
  call.with_real_type(value, [&](auto real) {
    using T = decltype(real);
    const InfoNceViews<T> views = InfoNceState<T>(call, state).views;
    T* out = each ? call.vector<T>("value", value, views.x.x.rows) : call.scalar<T>("value", value);
    call.launch(FinishInfoNce<T>{views, out, each});
  });
}

void finish_info_nce_gradients(handle context, tuple state, handle weights, handle upstream,
                               handle sums, tuple gradients) {
  Call call("finish_info_nce_gradients", context);
  call.with_real_type(state[0], [&](auto real) {
    InfoNceState<decltype(real)> own(call, state);
    for (int side = 0; side < 2; ++side) {
      if (gradients[side].is_none()) continue;
      call.launch(own.gradient_of(side, weights, upstream, sums, gradients));
    }
  });
}

// With `both_sides`, the rows of y count too.
void setting_gradients(handle context, tuple state, handle sums, bool both_sides,
                       handle of_sharpness, handle of_bias) {
  Call call("setting_gradients", context);
  call.with_real_type(state[0], [&](auto real) {
    using T = decltype(real);
    InfoNceState<T> own(call, state);
    const int64_t count = own.views.x.x.rows + (both_sides ? own.views.y.x.rows : 0);
    call.launch(SettingGradients<T>{own.views, own.sums(sums, 0), own.sums(sums, 0, 1), count,
                                    1 + both_sides,
                                    call.optional_scalar<T>("of_sharpness", of_sharpness),
                                    call.optional_scalar<T>("of_bias", of_bias)});
  });
}

}  // namespace

void bind_info_nce(py::module_& module) {
  GCLFAST_BIND(prepare_info_nce, "state", "settings");
  GCLFAST_BIND(finish_info_nce, "state", "each", "value");
  GCLFAST_BIND(finish_info_nce_gradients, "state", "weights", "upstream", "sums", "gradients");
  GCLFAST_BIND(setting_gradients, "state", "sums", "both_sides", "of_sharpness", "of_bias");
}

}  // namespace gclfast
