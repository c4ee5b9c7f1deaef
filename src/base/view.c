#include "base/view.h"

View view_dense(DType dtype, const Shape *shape, Order order) {
    View view = {.buffer = NO_BUFFER, .dtype = dtype, .shape = *shape};
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        view.strides[axis] = stride;
        stride *= shape->sizes[axis];
    }
    if (order == ORDER_COLUMN && shape->rank >= 2) {
        view.strides[shape->rank - 2] = 1;
        view.strides[shape->rank - 1] = shape_rows(shape);
    }
    return view;
}

bool view_is_dense(const View *view, Order order) {
    View dense = view_dense(view->dtype, &view->shape, order);
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->shape.sizes[axis] != 1 && view->strides[axis] != dense.strides[axis])
            return false;
    return true;
}

View view_transposed(const View *view) {
    View swapped = *view;
    int last = view->shape.rank - 1;
    for (int i = 0; i < 2; i++) {
        swapped.shape.sizes[last - i] = view->shape.sizes[last - 1 + i];
        swapped.strides[last - i] = view->strides[last - 1 + i];
    }
    return swapped;
}

int64_t view_leading_dimension(const View *view, Order order) {
    int inner = view->shape.rank - (order == ORDER_ROW ? 1 : 2);
    int outer = view->shape.rank - (order == ORDER_ROW ? 2 : 1);
    int64_t length = view->shape.sizes[inner];
    if (length != 1 && view->strides[inner] != 1)
        return 0;
    if (view->shape.sizes[outer] == 1)
        return length;
    return view->strides[outer] >= length ? view->strides[outer] : 0;
}

bool view_batch_stride(const View *view, int64_t *stride) {
    int64_t members = 1;
    *stride = 0;
    for (int axis = view->shape.rank - 3; axis >= 0; axis--) {
        if (view->shape.sizes[axis] == 1)
            continue;
        if (members == 1)
            *stride = view->strides[axis];
        else if (view->strides[axis] != *stride * members)
            return false;
        members *= view->shape.sizes[axis];
    }
    return *stride >= 0;
}

void view_extent(const View *view, int64_t *lowest, int64_t *highest) {
    *lowest = *highest = view->offset;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int64_t reach = view->strides[axis] * (view->shape.sizes[axis] - 1);
        *(reach < 0 ? lowest : highest) += reach;
    }
}

int64_t view_distinct_count(const View *view) {
    int64_t count = 1;
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->strides[axis] != 0)
            count *= view->shape.sizes[axis];
    return count;
}
