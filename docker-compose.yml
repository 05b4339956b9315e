services:
  shapewright:
    build: .
    # Reaps job processes, and passes signals on.
    init: true
    ports:
      # Loopback only: whoever reaches this port can read every job.
      - "127.0.0.1:8000:8000"
    volumes:
      - jobs:/data
    restart: unless-stopped

volumes:
  jobs:
