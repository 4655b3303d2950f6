/* step() and peek() of a single core. */

typedef struct {
  hyst_graph *graph;
  double *u, *record, *next;
  const char *is_busy;
  int64_t s_width, drive, drive_size, response, response_size, slope, slope_size;
} single;

/* The items of the tuple `self`. After them come the arrays that `single` points to, to keep them alive. */
enum { SINGLE, GENERAL_METHOD, COPY_RESPONSE, COPY_SLOPE };

static int has_two_arguments(ptrdiff_t count, object *names) {
  if (!names) return count == 2;
  return count == 1 && PyTuple_Size(names) == 1 && !PyUnicode_CompareWithASCIIString(PyTuple_GetItem(names, 0), "dt");
}

static int read_real(object *value, double *place) {
  return value && is_real(value) && ((*place = PyFloat_AsDouble(value)) != -1 || !PyErr_Occurred());
}

static int read_array(object *array, double *values, int64_t size) {
  Py_buffer view;
  if (PyObject_GetBuffer(array, &view, PyBUF_STRIDES_AND_FORMAT)) return 0;
  const int fits = holds_doubles(&view) && view.dimensions == 1 && view.shape[0] == size;
  for (int64_t k = 0; fits && k < size; k++) memcpy(values + k, view.data + k * view.strides[0], sizeof(double));
  PyBuffer_Release(&view);
  return fits;
}

/* A subclass of an array may have a mask, so it is left to the general method. */
static int read_vector(object *vector, double *values, int64_t size) {
  object *const type = PyObject_Type(vector);
  const int is_array = type == array_type;
  Py_DecRef(type);
  if (is_array && read_array(vector, values, size)) return 1;
  PyErr_Clear();
  if ((!is_array && PyObject_IsInstance(vector, list_types) <= 0) || PySequence_Size(vector) != size) return 0;
  for (int64_t k = 0; k < size; k++) {
    object *const item = PySequence_GetItem(vector, k);
    const int fits = read_real(item, values + k);
    Py_DecRef(item);
    if (!fits) return 0;
  }
  return 1;
}

/* A lone winding's drive may be given bare, and then its results are bare too. */
static object *result(object *self, int copy, double first, int64_t size, int bare) {
  return size <= bare ? PyFloat_FromDouble(first) : PyObject_CallNoArgs(PyTuple_GetItem(self, copy));
}

/* The general method gets every call that is not plain numbers or must wait for another thread's. It also repeats a
 * faulty step, to raise its error. */
HYST_INLINE object *move(object *self, object *const *args, ptrdiff_t count, object *names, const int commit) {
  const single *core = (const single *)PyBytes_AsString(PyTuple_GetItem(self, SINGLE));
  if (!*core->is_busy && has_two_arguments(count, names) && read_real(args[1], core->u)) {
    const int bare = core->drive_size <= 1 && read_real(args[0], core->u + core->drive);
    if (bare || (core->drive_size && read_vector(args[0], core->u + core->drive, core->drive_size))) {
      core->graph(core->u, core->record, core->next);
      if (core->next[0] == 0) {
        const int lone = bare && core->drive_size;
        object *const response = result(self, COPY_RESPONSE, core->next[core->response], core->response_size, lone);
        if (response && commit) memcpy(core->record, core->next, core->s_width * sizeof(double));
        if (!response || commit) return response;
        return Py_BuildValue("NN", response, result(self, COPY_SLOPE, core->next[core->slope], core->slope_size, lone));
      }
    }
  }
  PyErr_Clear();
  return PyObject_Vectorcall(PyTuple_GetItem(self, GENERAL_METHOD), args, count, names);
}

static object *step(object *self, object *const *args, ptrdiff_t count, object *names) {
  return move(self, args, count, names, 1);
}

static object *peek(object *self, object *const *args, ptrdiff_t count, object *names) {
  return move(self, args, count, names, 0);
}

static PyMethodDef move_definitions[] = {
    {"peek", peek, METH_FASTCALL_WITH_KEYWORDS, "peek(value, dt)\n--\n\nSee Core.peek."},
    {"step", step, METH_FASTCALL_WITH_KEYWORDS, "step(value, dt)\n--\n\nSee Core.step."},
};

EXPORT object *hyst_move(object *self, int commit) {
  return PyCFunction_NewEx(&move_definitions[commit != 0], self, NULL);
}
