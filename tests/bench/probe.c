/* Times work from inside a sandbox, so that the sandbox's own start is left out. Prints seconds. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void check(int ok, const char *what) {
    if (!ok) {
        perror(what);
        exit(1);
    }
}

/* The server answers the first byte with that many hundreds of megabytes, and at least one byte. */
static int dial(const struct addrinfo *to, char hundreds) {
    int fd = socket(to->ai_family, SOCK_STREAM, 0);
    check(connect(fd, to->ai_addr, to->ai_addrlen) == 0, "connect");
    check(write(fd, &hundreds, 1) == 1 && read(fd, &hundreds, 1) == 1, "greet");
    return fd;
}

static int network(const char *what, const char *host, int count) {
    static char buffer[1 << 18];
    struct addrinfo *to, hints = {.ai_socktype = SOCK_STREAM};
    check(getaddrinfo(host, "80", &hints, &to) == 0, "resolve");
    for (int i = 0; i < count; i++) {
        int fd = dial(to, !strcmp(what, "download") ? 10 : 0);
        for (long left = !strcmp(what, "download") ? 1000000000 : 0, got; left > 0; left -= got)
            check((got = read(fd, buffer, sizeof buffer)) > 0, "read");
        if (strcmp(what, "hold")) close(fd);
    }
    return count;
}

int main(int argc, char **argv) {
    check(argc > 2, "usage: probe run COMMAND... | open PATH COUNT | connect|download|hold HOST COUNT");
    double start = now();
    int count = 1, status;
    if (!strcmp(argv[1], "run")) {
        if (fork() == 0) {
            dup2(open("/dev/null", O_WRONLY), 1);
            check(execvp(argv[2], argv + 2) == 0, argv[2]);
        }
        check(wait(&status) > 0 && status == 0, argv[2]);
    } else if (!strcmp(argv[1], "open")) {
        count = atoi(argv[3]);
        for (int i = 0; i < count; i++) check(close(open(argv[2], O_RDONLY)) == 0, argv[2]);
    } else {
        count = network(argv[1], argv[2], atoi(argv[3]));
    }
    printf("%.9f\n", (now() - start) / count);
    fflush(stdout);
    if (!strcmp(argv[1], "hold")) getchar();
    return 0;
}
