#include "bindings/info_nce.h"

namespace gclfast {
namespace {

using py::handle;
using py::sequence;

void prepare_info_nce(handle context, sequence state, sequence settings) {
  Call call("prepare_info_nce", context);
  call.with_real_type(state[0], [&](auto real) {
    call.launch(InfoNceState<decltype(real)>(call, state).preparation(settings));
  });
}

void finish_info_nce(handle context, sequence state, bool each, handle value) {
  Call call("finish_info_nce", context);
  call.with_real_type(value, [&](auto real) {
    using T = decltype(real);
    const InfoNceViews<T> views = InfoNceState<T>(call, state).views;
    T* out = each ? call.vector<T>("value", value, views.x.x.rows) : call.scalar<T>("value", value);
    call.launch(FinishInfoNce<T>{views, out, each});
  });
}

void finish_info_nce_gradients(handle context, sequence state, handle weights, handle upstream,
                               handle sums, sequence gradients) {
  Call call("finish_info_nce_gradients", context);
  call.with_real_type(state[0], [&](auto real) {
    InfoNceState<decltype(real)> own(call, state);
    for (int side = 0; side < 2; ++side) {
      if (gradients[side].is_none()) continue;
      call.launch(own.gradient_of(side, weights, upstream, sums, gradients));
    }
  });
}

// Without `gradients`, it changes the losses.
void add_positives(handle context, sequence state, handle labels, handle order, bool both,
                   handle weights, handle gradients) {
  Call call("add_positives", context);
  call.with_real_type(state[0], [&](auto real) {
    using T = decltype(real);
    InfoNceState<T> own(call, state);
    const int64_t count = call.length("labels", labels);
    call.require(own.views.x.x.rows <= count && count <= own.views.y.x.rows, "labels do not fit");
    const auto gradient = [&](int side) {
      return gradients.is_none() ? Matrix<T>{} : own.gradient(gradients.cast<sequence>(), side);
    };
    call.launch(AddPositives<T>{own.views, call.vector<const int64_t>("labels", labels, count),
                                call.vector<const int64_t>("order", order, count), count, both,
                                gradients.is_none(), own.weights(weights), gradient(0),
                                gradient(1)});
  });
}

// With `both_sides`, the rows of y count too.
void setting_gradients(handle context, sequence state, handle sums, bool both_sides,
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
  GCLFAST_BIND(add_positives, "state", "labels", "order", "both", "weights", "gradients");
  GCLFAST_BIND(setting_gradients, "state", "sums", "both_sides", "of_sharpness", "of_bias");
}

}  // namespace gclfast
