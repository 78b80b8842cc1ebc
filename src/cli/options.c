/* options.c: twc's command line. */
#include "cli/options.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cpu/device.h"
#include "runtime/cuda/driver.h"

static const char usage[] =
    "usage: twc [options] kernel.tw\n"
    "\n"
    "Read a kernel as IR text ('-' for standard input), check it, optimise it and write it out.\n"
    "\n"
    "  -o, --output FILE         where to write; standard output by default\n"
    "      --emit KIND           ir, c, ptx, so, plan (the CPU's), gpu (the IR after the GPU's passes),\n"
    "                            cpu-remarks, gpu-remarks, or for Ascend mlir, ascend (the IR after its\n"
    "                            passes) or hivm (by bishengir-compile); by default FILE's suffix, or else ir\n"
    "      --after PASS          stop the pipeline after this pass first runs (ir only)\n"
    "      --passes A,B,...      run these passes and not the pipeline; '' runs none (ir only)\n"
    "      --trace               print the IR to standard error after each pass\n"
    "      --lines               keep source positions in the output\n"
    "      --separate-multiply-add  do not contract a * b + c\n"
    "      --isa NAME            the CPU's instruction set; this machine's by default\n"
    "      --architecture N      the GPU's, such as 80; 90 by default\n"
    "      --warps N, --stages N 4 and 3 by default\n"
    "      --chip NAME           the Ascend chip: a2, which is the default, a3 or 950\n"
    "  -h, --help\n";

enum { EMIT = 256, AFTER, PASSES, TRACE, LINES, SEPARATE, ISA, ARCHITECTURE, WARPS, STAGES, CHIP };

static const struct option known_options[] = {{"output", required_argument, NULL, 'o'},
                                              {"emit", required_argument, NULL, EMIT},
                                              {"after", required_argument, NULL, AFTER},
                                              {"passes", required_argument, NULL, PASSES},
                                              {"trace", no_argument, NULL, TRACE},
                                              {"lines", no_argument, NULL, LINES},
                                              {"separate-multiply-add", no_argument, NULL, SEPARATE},
                                              {"isa", required_argument, NULL, ISA},
                                              {"architecture", required_argument, NULL, ARCHITECTURE},
                                              {"warps", required_argument, NULL, WARPS},
                                              {"stages", required_argument, NULL, STAGES},
                                              {"chip", required_argument, NULL, CHIP},
                                              {"help", no_argument, NULL, 'h'},
                                              {0}};

static const char *const product_names[] = {[TWC_IR] = "ir",
                                            [TWC_C] = "c",
                                            [TWC_PTX] = "ptx",
                                            [TWC_SHARED_OBJECT] = "so",
                                            [TWC_CPU_PLAN] = "plan",
                                            [TWC_GPU_IR] = "gpu",
                                            [TWC_CPU_REMARKS] = "cpu-remarks",
                                            [TWC_GPU_REMARKS] = "gpu-remarks",
                                            [TWC_ASCEND_IR] = "ascend",
                                            [TWC_LINALG] = "mlir",
                                            [TWC_HIVM] = "hivm"};

static _Noreturn TW_PRINTF(1, 2) void refuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("twc: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("; see twc --help\n", stderr);
    va_end(arguments);
    exit(2);
}

static _Noreturn void help(void) {
    printf("%s\nPasses:", usage);
    for (const tw_pass *pass = tw_passes; pass->name; pass++)
        printf(" %s", pass->name);
    printf("\nGPU passes:");
    for (const tw_gpu_pass *pass = tw_gpu_pipeline; pass->name; pass++)
        printf(" %s", pass->name);
    printf("\nInstruction sets:");
    for (int isa = 0; isa < TW_ISA_COUNT; isa++)
        printf(" %s", tw_isa_name((tw_isa)isa));
    printf("\n");
    exit(0);
}

/* -1 if no product has this name. */
static int product_named(const char *name) {
    for (int product = 0; product < TW_COUNT(product_names); product++)
        if (strcmp(name, product_names[product]) == 0)
            return product;
    return -1;
}

static twc_product choose_product(const char *asked, const char *output) {
    const char *suffix = strrchr(output, '.');
    int product = asked ? product_named(asked) : suffix ? product_named(suffix + 1) : -1;
    if (asked && product < 0)
        refuse("cannot emit '%s'", asked);
    return product < 0 ? TWC_IR : (twc_product)product;
}

static int parse_number(const char *option, int lowest, int highest) {
    char *end;
    long number = strtol(optarg, &end, 10);
    if (*end || end == optarg || number < lowest || number > highest)
        refuse("--%s takes a number from %d to %d, not '%s'", option, lowest, highest, optarg);
    return (int)number;
}

static void add_pass(twc_options *options, twc_pass pass) {
    if (options->pass_count == TWC_MAX_PASSES)
        refuse("at most %d passes can be run", TWC_MAX_PASSES);
    options->passes[options->pass_count++] = pass;
}

static void choose_listed_passes(twc_options *options, char *names) {
    char *rest = NULL;
    for (char *name = strtok_r(names, ",", &rest); name; name = strtok_r(NULL, ",", &rest)) {
        twc_pass pass = {tw_pass_named(name), tw_gpu_pass_named(name)};
        if (!pass.neutral && !pass.gpu)
            refuse("there is no pass '%s'", name);
        add_pass(options, pass);
    }
}

static void choose_pipeline(twc_options *options, const char *last_or_null) {
    for (const tw_pass *const *list = tw_pipeline; *list; list++)
        for (const tw_pass *pass = *list; pass->name; pass++) {
            add_pass(options, (twc_pass){pass, NULL});
            if (last_or_null && strcmp(pass->name, last_or_null) == 0)
                return;
        }
    if (!last_or_null)
        return;
    options->last_gpu_pass = tw_gpu_pass_named(last_or_null);
    if (!options->last_gpu_pass)
        refuse("the pipeline has no pass '%s'", last_or_null);
    options->product = TWC_GPU_IR;
}

static tw_isa host_isa(void) {
    tw_error error;
    tw_cpu_device *device = tw_cpu_device_create(NULL, 0, &error);
    if (!device)
        refuse("%s", error.message);
    tw_isa isa = tw_cpu_device_isa(device);
    tw_cpu_device_destroy(device);
    return isa;
}

twc_options twc_parse_options(int count, char **words) {
    twc_options options = {
        .output = "-", .cpu = {.isa = TW_ISA_COUNT}, .cuda = {.architecture = 90, .warps = 4, .stages = 3}};
    const char *product = NULL, *last_pass = NULL;
    char *listed_passes = NULL;
    for (int option; (option = getopt_long(count, words, "o:h", known_options, NULL)) != -1;) {
        switch (option) {
        case 'o': options.output = optarg; break;
        case EMIT: product = optarg; break;
        case AFTER: last_pass = optarg; break;
        case PASSES: listed_passes = optarg; break;
        case TRACE: options.traces = true; break;
        case LINES: options.with_lines = options.cpu.with_lines = options.cuda.with_lines = true; break;
        case SEPARATE: options.cpu.separate_multiply_add = options.cuda.separate_multiply_add = true; break;
        case ISA:
            options.cpu.isa = tw_isa_named(optarg);
            if (options.cpu.isa == TW_ISA_COUNT)
                refuse("there is no instruction set '%s'", optarg);
            break;
        case ARCHITECTURE: options.cuda.architecture = parse_number("architecture", 80, 999); break;
        case WARPS: options.cuda.warps = parse_number("warps", 1, 32); break;
        case STAGES: options.cuda.stages = parse_number("stages", 1, 16); break;
        case CHIP:
            options.chip = strlen(optarg) <= strlen("950") ? tw_chip_named(optarg) : NULL;
            if (!options.chip)
                refuse("--chip takes a2, a3 or 950, not '%s'", optarg);
            break;
        case 'h': help();
        default: exit(2); /* getopt has said why */
        }
    }
    if (optind != count - 1)
        refuse("name one file of IR text");
    if (__builtin_popcount((unsigned)options.cuda.warps) != 1)
        refuse("--warps takes a power of two");
    if (options.cpu.isa == TW_ISA_COUNT)
        options.cpu.isa = host_isa();
    options.chip = options.chip ? options.chip : tw_chip_named("a2");
    options.input = words[optind];
    options.product = choose_product(product, options.output);
    options.cuda.shared_limit = tw_shared_limit_of(options.cuda.architecture);
    if (last_pass && listed_passes)
        refuse("give --after or --passes, not both");
    if ((last_pass || listed_passes) && options.product != TWC_IR)
        refuse("a back end needs the whole pipeline, so --after and --passes can only emit ir");
    if (listed_passes)
        choose_listed_passes(&options, listed_passes);
    else
        choose_pipeline(&options, last_pass);
    return options;
}
