# Untested: it has never been built. From the checkout's root:
#   docker build -f deploy/Dockerfile -t tokentell .
FROM python:3.13 AS build
COPY setup.cfg pyproject.toml MANIFEST.in README.md LICENSE constraints.txt /src/
COPY app /src/app
COPY plugins /src/plugins
RUN python -m venv /opt/tokentell && /opt/tokentell/bin/pip install --constraint /src/constraints.txt '/src[fast,gpt-oss,mistral]'

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home --home-dir /var/lib/tokentell tokentell
COPY --from=build /opt/tokentell /opt/tokentell
COPY deploy/gunicorn.conf.py /etc/tokentell/

USER tokentell
ENV PATH=/opt/tokentell/bin:$PATH TOKENTELL_DATA_DIR=/var/lib/tokentell HF_HOME=/var/lib/tokentell/hub
VOLUME /var/lib/tokentell
EXPOSE 8000
HEALTHCHECK --start-period=120s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
CMD ["gunicorn", "--config", "/etc/tokentell/gunicorn.conf.py", "--bind", "0.0.0.0:8000"]
