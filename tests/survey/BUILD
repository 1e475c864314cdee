sh_test(
    name = "survey_test",
    srcs = ["survey_test.py"],
    data = [
        "//bench/survey:libsurvey.so",
        "//bench/survey:scripts",
        "//include:headers",
    ],
    env = {
        "PYTHONDONTWRITEBYTECODE": "1",
        "WEIR_SURVEY": "$(location //bench/survey:libsurvey.so)",
    },
)
