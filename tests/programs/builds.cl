int own_number(void) { return BUILD; }

__kernel void numbered(__global volatile int *state)
{
    int item = get_global_id(0), build = own_number();
    if (build < 0 && item == 0) {
        *state = 1;
        while (*state == 1) {}
    }
    state[item + 1] = build;  // STORE
}
