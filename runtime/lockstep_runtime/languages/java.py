"""Java and Kotlin, with Maven or Gradle. Both write JUnit XML."""

from lockstep_runtime.languages.language import Clue, Language, Starter

_JDK = [
    {
        "uses": "actions/setup-java@be666c2fcd27ec809703dec50e508c2fdc7f6654",
        "with": {"distribution": "temurin", "java-version": 21},
    }
]


def _maven(program: str) -> dict[str, str]:
    # Maven downloads its test runner only when it runs tests.
    tests = "test -Dmaven.test.failure.ignore"
    return {"setup": f"{program} -B -q {tests}", "test": f"{program} -B -o {tests}"}


def _gradle(program: str) -> dict[str, str]:
    start = f"{program} --no-daemon"
    return {
        "setup": f"{start} test --continue || {start} testClasses",
        "test": f"{start} --offline cleanTest test --continue",
    }


MAVEN = Language(
    starter=Starter(
        name="Maven",
        marks=("pom.xml",),
        sources=(".java", ".kt"),
        spec={**_maven("mvn"), "reports": "**/target/surefire-reports/TEST-*.xml", "before": _JDK},
        examine=lambda checkout: [Clue(spec=_maven("./mvnw"))] if "mvnw" in checkout.files else [],
    ),
    runner_config=("pom.xml", ".mvn/", "mvnw", "junit-platform.properties"),
    variables="JAVA_HOME",
    setup_variables="MAVEN_* M2_HOME",
    installations=("lib/jrt-fs.jar", "boot/plexus-classworlds*"),
    marks=("pom.xml",),
    caches={".m2/repository": (), ".m2/wrapper": ()},
    settings={".m2/settings.xml": ()},
    # Java reads the home folder from the user database, not from HOME.
    env={"MAVEN_OPTS": "-Duser.home=~ -Djava.io.tmpdir=~", "MAVEN_USER_HOME": "~/.m2"},
)
GRADLE = Language(
    starter=Starter(
        name="Gradle",
        marks=("settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts"),
        sources=(".java", ".kt"),
        spec={**_gradle("gradle"), "reports": "**/build/test-results/**/TEST-*.xml", "before": _JDK},
        examine=lambda checkout: [Clue(spec=_gradle("./gradlew"))] if "gradlew" in checkout.files else [],
    ),
    test_files=("**/src/*Test/", "**/src/testFixtures/"),
    runner_config=("*.gradle", "*.gradle.kts", "gradle.properties", "gradlew"),
    litter=(".gradle/",),
    setup_variables="GRADLE_*",
    installations=("lib/gradle-*",),
    marks=("*.gradle", "*.gradle.kts"),
    caches={
        ".gradle-shared/modules-2": ("$GRADLE_USER_HOME/caches/modules-2", "$HOME/.gradle/caches/modules-2"),
        ".gradle/wrapper/dists": ("$GRADLE_USER_HOME/wrapper/dists",),
    },
    parts={".gradle/wrapper/dists": ("*/*/*.ok", "*/*/gradle-*/lib")},
    env={"GRADLE_USER_HOME": "~/.gradle", "GRADLE_RO_DEP_CACHE": "~/.gradle-shared"},
)
