// Host code to step through, with a few locals and one large array.
struct point { int x, y; };

int main(void)
{
    int million[1000000];
    struct point origin = {1, 2};
    int *last = &million[999999];
    long total = 0;
    for (int i = 0; i < 1000000; i++)
        million[i] = i;
    for (int i = 0; i < 1000000; i++) {
        total += million[i];  // LOOP
        origin.x = total;
    }
    return *last == origin.x;
}
