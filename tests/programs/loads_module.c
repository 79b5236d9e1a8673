// With -DDRIVER, a stand-in for libcuda that saves the cubin it is given. Without, a program that gives it one.
// Usage: loads_module memory|file CUBIN SAVED
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int cuModuleLoadData(const char *saved, const void *image);
int cuModuleLoad(const char *saved, const char *path);

static void *contents(const char *path) {
    void *data = calloc(1, 1 << 24);
    fread(data, 1, 1 << 24, fopen(path, "rb"));
    return data;
}

#ifdef DRIVER
static int save(const char *saved, const Elf64_Ehdr *header) {
    FILE *file = fopen(saved, "wb");
    fwrite(header, 1, header->e_phoff + header->e_phnum * header->e_phentsize, file);
    return fclose(file);
}

int cuModuleLoadData(const char *saved, const void *image) { return save(saved, image); }
int cuModuleLoad(const char *saved, const char *path) { return save(saved, contents(path)); }
#else
int main(int argc, char **argv) {
    return strcmp(argv[1], "file") ? cuModuleLoadData(argv[3], contents(argv[2])) : cuModuleLoad(argv[3], argv[2]);
}
#endif
