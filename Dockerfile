FROM python:3.15-slim
ENV PYTHONUNBUFFERED=1
WORKDIR /app

COPY pyproject.toml README.md LICENSE /src/
COPY lua /src/lua
COPY guard /src/guard
RUN pip install --no-cache-dir '/src[celery]'
COPY workers workers

USER nobody
CMD ["celery", "--app=workers.app", "worker", "--concurrency=2", "--loglevel=info"]
