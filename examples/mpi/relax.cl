// Halves each cell until it is within the tolerance.
kernel void relax(global float *cells, float tolerance) {
    int i = get_global_id(0);
    float cell = cells[i]; // READ
    while (cell > tolerance)
        cell /= 2; // HALVE
    cells[i] = cell; // WRITE
}
