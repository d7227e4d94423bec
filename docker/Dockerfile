# From the repository's root: docker build --file docker/Dockerfile --tag postbell .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY src src
COPY agents agents
COPY demo demo
COPY prompts prompts
RUN python -m venv /opt/postbell \
    && /opt/postbell/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
RUN apt-get update && apt-get install --yes --no-install-recommends git && rm -r /var/lib/apt/lists
RUN useradd --uid 10001 --create-home postbell \
    && install -d -o postbell -g postbell -m 700 /data /data/agents
COPY --from=build /opt/postbell /opt/postbell
RUN ln -s /opt/postbell/bin/postbell /usr/local/bin/postbell
USER 10001
ENV POSTBELL_HOME=/data
WORKDIR /data
VOLUME /data
EXPOSE 8750
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:8750/healthz?only=serving', timeout=4)"]
ENTRYPOINT ["postbell"]
CMD ["up", "--host", "0.0.0.0"]
